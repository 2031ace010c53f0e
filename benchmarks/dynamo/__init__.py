"""A campaign on the mocker of NVIDIA's Dynamo: a GPU server's timing that we did not write."""
